# `make demo`, `make test` and `make qgis` do all the set-up that they need.
DATA ?= ../shared/data
ENGINE := $(CURDIR)/.venv/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo build/uv/bin/uv)
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
# QGIS and mypy must see this directory under the name `tarnmap`.
LINK := build/link/tarnmap
IN_QGIS = $(CONDA) run -p $(CURDIR)/.conda env TARNMAP_PYTHON=$(ENGINE)/python \
	QGIS_PLUGINPATH=$(CURDIR)/build/link
IN_DEMO := cd demo && $(ENGINE)/tarnmap
DEMO_TERRAIN := --dem dem.tif --glaciers glaciers.gpkg

.PHONY: demo test test-engine test-qgis lint pins qgis engine training model accuracy bench bench-dock zip docs screenshots strings

demo: engine
	mkdir -p demo
ifndef SCENE
	$(ENGINE)/python -m tarnmap.core.simulation demo
	$(IN_DEMO) map simulated_2018-10-24.tif $(DEMO_TERRAIN) -o lakes.gpkg --picture lakes.png
	$(IN_DEMO) map simulated_2024-11-03.tif $(DEMO_TERRAIN) --previous lakes.gpkg -o later.gpkg --picture later.png
	$(IN_DEMO) change lakes.gpkg later.gpkg -o change.gpkg --picture change.png
	$(IN_DEMO) hazard later.gpkg $(DEMO_TERRAIN) --assets assets.gpkg --change change.gpkg -o hazard.gpkg
	$(IN_DEMO) report hazard.gpkg --change change.gpkg --heading "A simulated valley" --lake-pages 3 -o report.html
	@echo "Open demo/report.html, or run make qgis to review the lakes."
else
	$(ENGINE)/tarnmap map "$(SCENE)" $(if $(DEM),--dem "$(DEM)") \
		-o demo/lakes.gpkg --picture demo/lakes.png
endif

test: test-engine test-qgis

test-engine: engine
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(ENGINE)/pytest tests/engine -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-qgis: engine .conda/ready $(LINK)
	$(IN_QGIS) QT_QPA_PLATFORM=offscreen PYTEST_QT_API=pyqt5 pytest tests/qgis $(ARGS)

lint: engine $(LINK)
	$(ENGINE)/ruff check .
	$(ENGINE)/ruff format --check .
	cd build/link && $(ENGINE)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p tarnmap
	$(ENGINE)/lint-imports --no-cache --no-logo

pins: engine
	$(ENGINE)/python scripts/check_pins.py $(if $(filter build/%,$(UV)),$(CURDIR)/)$(UV)

qgis: .conda/ready $(LINK) $(if $(SCENE),demo,demo/lakes.gpkg)
	$(IN_QGIS) qgis --profiles-path build/profile --noversioncheck --code scripts/open_demo.py

demo/lakes.gpkg:
	$(MAKE) demo

model: training
	$(ENGINE)/python -m tarnmap.models.training $(DATA) $(ARGS)

accuracy: engine
	$(ENGINE)/python benchmarks/accuracy.py $(DATA)

bench: engine .conda/ready $(LINK)
	$(ENGINE)/python benchmarks/speed.py $(DATA) build/bench --qgis '$(IN_QGIS) QT_QPA_PLATFORM=offscreen' $(ARGS)

bench-dock: engine .conda/ready $(LINK)
	$(ENGINE)/python benchmarks/speed.py $(DATA) build/bench --only inventory
	$(IN_QGIS) QT_QPA_PLATFORM=offscreen PYTHONPATH=build/link:.conda/share/qgis/python:.conda/share/qgis/python/plugins \
		python benchmarks/dock.py build/bench/candidates.gpkg

zip:
	python3 scripts/make_zip.py dist/tarnmap.zip

docs: engine
	$(ENGINE)/python scripts/write_reference.py > docs/algorithms.md
	$(ENGINE)/python scripts/write_api_stub.py > api.pyi

screenshots: engine .conda/ready $(LINK)
	rm -rf build/screenshots
	$(ENGINE)/python -m tarnmap.core.simulation build/screenshots
	cd build/screenshots && $(IN_QGIS) xvfb-run -a -s "-screen 0 1600x1000x24 -dpi 96" \
		qgis --profiles-path profile --nologo --noversioncheck --code $(CURDIR)/scripts/take_screenshots.py

strings: engine
	mkdir -p build
	$(ENGINE)/python scripts/list_strings.py > build/tarnmap.ts

engine: .venv/ready

training: engine
	$(UV) pip install -q -p .venv -c constraints.txt -e ".[train,cluster]"

.venv/ready: pyproject.toml constraints.txt | $(filter build/%,$(UV))
	$(UV) venv -q --allow-existing .venv
	$(UV) pip install -q -p .venv -c constraints.txt -e . --group dev
	touch $@

build/uv/bin/uv:
	python3 -m pip install -q --target build/uv uv

.conda/ready: environment.yml
	$(if $(CONDA),,$(error QGIS comes from conda-forge: install micromamba (https://mamba.readthedocs.io) and run make again))
	rm -rf .conda
	$(CONDA) env create -y -q -p $(CURDIR)/.conda -f environment.yml
	touch $@

$(LINK):
	mkdir -p $(@D)
	ln -sfn ../.. $@
