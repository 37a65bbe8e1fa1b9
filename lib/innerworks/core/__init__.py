"""What all the code shares: errors, versioned files, devices and workers. It knows no study and no DVC."""
