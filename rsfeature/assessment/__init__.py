"""Class maps compared with reference data: confusion counts, areas and sampling designs."""
