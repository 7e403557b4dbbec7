"""What features are made of. It knows them only by the list in `majestic.features`."""
