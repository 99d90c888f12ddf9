site_name: plasticity-bench
site_description: Fair, fast comparisons of methods against loss of plasticity, in Equinox and JAX
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
  palette:
    - { scheme: default, primary: white, media: "(prefers-color-scheme: light)" }
    - { scheme: slate, primary: black, media: "(prefers-color-scheme: dark)" }

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

plugins:
  - search
  - ipynb
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_toc_entry: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            members_order: source

nav:
  - Home: README.md
  - Tutorial:
      - From a new method to a paper: tutorial.ipynb
      - Concepts: concepts.md
  - How to:
      - Write a method, model or shift: own.md
      - Settle a comparison: settle.md
      - Run ablations: ablations.md
      - Make tables and figures: report.md
      - Measure more than accuracy: measures.md
      - Use your data: data.md
      - Train language models: language.md
      - Train RL agents: rl.md
      - Use GPUs and TPUs: accelerators.md
      - Run long sweeps: clusters.md
      - Follow a launch: tracking.md
      - Analyse results from elsewhere: tables.md
      - Use the methods in your loop: own_loop.md
  - Reference:
      - Keys, presets and models: keys.md
      - Methods: methods.md
      - Shifts and benchmarks: benchmarks.md
      - Studies: studies.md
      - API:
          - launch: api/launch.md
          - studies: api/studies.md
          - core: api/core.md
          - methods: api/methods.md
          - streams: api/streams.md
      - Changelog: CHANGELOG.md
  - Background:
      - The leaderboard: leaderboard.md
      - Verdicts: verdicts.md
      - The paper's conclusions: results.md
      - Performance: performance.md
      - Limits: limits.md
      - A map of the code: code.md
      - Contributing: CONTRIBUTING.md
