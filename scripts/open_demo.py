"""Run by `make qgis` inside QGIS: starts the plugin and opens the demo's lakes for review."""

from pathlib import Path

import qgis.utils

qgis.utils.loadPlugin("tarnmap")
qgis.utils.startPlugin("tarnmap")
plugin = qgis.utils.plugins["tarnmap"]
qgis.utils.iface.mainWindow().showMaximized()
plugin.show_dock()
plugin.dock.open_review(str(Path("demo/lakes.gpkg").resolve()))
