"""What lives in QGIS itself."""
