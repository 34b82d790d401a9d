"""Resolve STAC Items, ItemCollections, Collections and Catalogs into acquisitions."""
