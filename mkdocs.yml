site_name: secondguess
site_description: "Train a model on a table as it comes, ship it, watch it on new rows, and correct it."
use_directory_urls: false

theme:
  name: material
  font: false # Otherwise each page asks Google for its fonts.
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - migrating.md
  - Tables:
      - reading.md
      - databases.md
      - related-tables.md
      - preparing.md
      - text.md
      - larger-than-memory.md
  - Train:
      - training.md
      - regression.md
      - insurance.md
      - risk.md
      - honest-scores.md
      - models.md
      - comparing.md
      - long-runs.md
  - Ship:
      - predicting.md
      - model-files.md
      - exporting.md
      - serving.md
      - mlflow.md
      - containers.md
  - Watch and correct:
      - months-after.md
      - evaluating.md
      - monitoring.md
      - auditing.md
      - explaining.md
      - correcting.md
  - Other jobs:
      - reports.md
      - clustering.md
      - forecasting.md
  - Reference:
      - commands.md
      - reference.md
      - glossary.md
  - Methods:
      - methods/reading.md
      - methods/databases.md
      - methods/related-tables.md
      - methods/preparing.md
      - methods/text.md
      - methods/auto.md
      - methods/scores.md
      - methods/insurance.md
      - methods/risk.md
      - methods/monitoring.md
      - methods/auditing.md
      - methods/explaining.md
      - methods/correcting.md
      - methods/rectifier.md
      - methods/learners.md
      - methods/forecasting.md
      - methods/formats.md
  - Measurements:
      - measurements/index.md
      - measurements/accuracy.md
      - measurements/text.md
      - measurements/speed.md
      - measurements/related-tables.md
      - measurements/intervals.md
      - measurements/watching.md
      - measurements/correcting.md
      - measurements/words.md
      - measurements/forecasting.md
      - measurements/rectifier.md
  - Contributing:
      - architecture.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_", "!_$"] # Fitted attributes are in each class's docstring.
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
