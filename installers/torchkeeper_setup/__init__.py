"""Installs, upgrades and uninstalls torchkeeper. Standard library only; a copy stays with each install."""
