site_name: hushcube
site_description: Remove noise from hyperspectral images.
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Start: index.md
  - Guides:
      - satellite.md
      - lab.md
      - counts.md
      - before-and-after.md
      - judging.md
  - Denoising:
      - methods.md
      - sensor-noise.md
      - files.md
      - large-scenes.md
      - report.md
      - checking.md
  - Research:
      - comparing.md
      - classical.md
      - pca-tensordecomp.md
      - training.md
      - patchmask.md
      - model-card.md
  - Reference:
      - model.md
      - benchmarks.md
      - downstream.md
      - api.md
      - architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            # Most docstrings are one line and leave the parameters to the signature.
            docstring_options: { warn_missing_types: false }
