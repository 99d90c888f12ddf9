"""The process and its machine: devices, hosts, signals, progress and exit statuses."""
