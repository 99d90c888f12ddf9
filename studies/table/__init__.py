"""From a folder, a file or a DataFrame to an audited table, and on to one dense grid per setting."""
