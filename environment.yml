# QGIS for the tests and `make qgis`. None of the engine's packages belong here.
name: tarnmap-qgis
channels:
  - conda-forge
dependencies:
  - python=3.12
  - qgis=3.44
  - pip
  - pip:
      - pytest==9.2.0
      - pytest-qgis==5.0.2
      - pytest-qt==4.5.0
