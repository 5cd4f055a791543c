"""What can be asked, as frozen values. Nothing here imports torch."""
