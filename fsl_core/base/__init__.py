"""What every layer needs: errors, notices, settings, storage, formats, progress and devices."""
