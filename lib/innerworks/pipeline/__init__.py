"""What every stage shares: typed params, atomic files, resume, devices and workers."""
