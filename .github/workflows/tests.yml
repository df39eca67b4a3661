name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest]
        python: ["3.10", "3.x"] # the oldest supported, and the newest
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # one test runs the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python tests/run.py

  build-setup-exe:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: sudo apt-get update && sudo apt-get install --yes nsis
      - run: python3 installers/build_setup_exe.py
      - uses: actions/upload-artifact@v4
        with:
          name: setup-exe
          path: dist/torchkeeper-*-setup.exe
          if-no-files-found: error

  try-setup-exe:
    needs: build-setup-exe
    runs-on: windows-latest
    timeout-minutes: 20
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: setup-exe
      - name: Install, upgrade and uninstall
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $program = "$env:LOCALAPPDATA\Programs\torchkeeper"
          $setup = (Get-Item torchkeeper-*-setup.exe).FullName

          foreach ($round in "install", "upgrade") {
            # Not -Wait, which would also wait for the service that setup starts.
            $process = Start-Process $setup -ArgumentList "/S" -PassThru
            $process.WaitForExit()
            if ($process.ExitCode -ne 0) {
              Get-Content "$env:TEMP\torchkeeper-setup-error.txt"
              throw "The $round failed"
            }
            & "$program\bin\torchkeeper.exe" status --json
            & "$program\runtime\python.exe" -m pip --version
            if (-not (Get-Process pythonw | Where-Object Path -Like "$program\*")) { throw "Nothing is running" }
          }

          Start-Process "$program\uninstall.exe" -ArgumentList "/S", "/PURGE" -Wait
          $apps = "HKCU:\Software\Microsoft\Windows\CurrentVersion\Uninstall\torchkeeper"
          $toasts = "HKCU:\Software\Classes\AppUserModelId\torchkeeper"
          foreach ($place in $program, "$env:LOCALAPPDATA\torchkeeper", $apps, $toasts) {
            if (Test-Path $place) { throw "$place is still there" }
          }
          if ([Environment]::GetEnvironmentVariable("Path", "User") -like "*torchkeeper*") { throw "Still on PATH" }
