site_name: warpenvs
site_description: Gymnasium vector envs on compiled NVIDIA Warp physics
use_directory_urls: false # so that the built pages also open as files

theme:
  name: material
  font: false # the default fonts are fetched from the network
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# `mkdocs build --strict` fails on any warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # As GitHub makes anchors, since the pages are read there too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false # the source is only read, so the build imports and compiles nothing
            docstring_style: google
            docstring_options: { returns_multiple_items: false }
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            group_by_category: false
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Concepts: concepts.md
  - Tutorials:
      - custom-tasks.md
      - gradients-tutorial.md
  - Guides:
      - inputs.md
      - sensing.md
      - control.md
      - randomization.md
      - training.md
      - trainers.md
      - gradients.md
      - viewer.md
      - rendering.md
      - rollouts.md
      - scenes.md
      - loading.md
      - snapshots.md
      - wrappers.md
      - rng.md
      - checking.md
      - gpu.md
      - from-isaac-lab.md
  - Reference:
      - envs.md
      - task-reference.md
      - tasks.md
      - dm-control.md
      - playground.md
      - physics.md
      - cli.md
      - performance.md
      - API:
          - Envs: api/envs.md
          - Tasks: api/tasks.md
          - Physics: api/physics.md
          - Quaternions: api/quat.md
          - Random streams: api/rng.md
          - Wrappers and adapters: api/adapters.md
          - Datasets: api/data.md
          - Rollouts and policies: api/run.md
  - Internals:
      - architecture.md
      - contributing.md
