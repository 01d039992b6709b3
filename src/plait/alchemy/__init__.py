"""The SQLAlchemy dialect `plait://`, which SQLAlchemy finds by an entry point."""
