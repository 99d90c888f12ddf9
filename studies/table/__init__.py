"""From a folder, a file or a DataFrame to an audited table, then to a dense grid per setting."""
