"""Stage 1: reads files, processes and hardware, and runs probes. It changes nothing of the user's."""
