"""What makes a loaded model fast on this machine: devices, precision and workers."""
