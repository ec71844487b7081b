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
      - commands.md
      - migrating.md
      - upgrading.md
  - Tables:
      - reading.md
      - frames.md
      - preparing.md
      - larger-than-memory.md
  - Train:
      - auto.md
      - regression.md
      - honest-scores.md
      - comparing.md
      - long-runs.md
  - Ship:
      - model-files.md
      - exporting.md
      - serving.md
      - mlflow.md
      - first-run.md
      - abstaining.md
  - Watch:
      - monitoring.md
      - auditing.md
      - explaining.md
      - reports.md
  - Correct:
      - correcting.md
      - method.md
      - paper.md
  - Other models:
      - model-text.md
      - forest.md
      - Other ensembles, and costs: ensembles.md
      - learners.md
      - networks.md
      - clustering.md
      - forecasting.md
  - Look up:
      - reference.md
      - glossary.md
      - benchmarks.md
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
