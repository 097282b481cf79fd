site_name: softwood
site_description: Crisp, dual-bagged and fuzzy decision trees for scikit-learn
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/notebooks.py]
extra_css: [notebooks.css]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.follow]

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The estimators' docstrings are f-strings, which exist only once imported.
            force_inspection: true
            extensions: [docs/choices.py]
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: true
            filters: ["!^_", "!^set_.*_request$"]
            show_bases: false
            show_source: false

nav:
  - index.md
  - Fitting:
      - choosing.md
      - data.md
      - additive.md
      - scorecards.md
      - forests.md
      - intervals.md
      - time-ordered-data.md
      - crisp-trees.md
      - dual-bagging.md
  - Reading:
      - reading-a-tree.md
      - editing.md
      - effects.md
      - explanations.md
      - bias-variance.md
  - Deploying:
      - file-format.md
      - sql.md
  - Notebooks:
      - notebooks/1-titanic.md
      - notebooks/2-why-trees-vary.md
      - notebooks/3-house-prices.md
      - notebooks/4-dual-bagging.md
      - notebooks/5-credit-scorecard.md
      - notebooks/6-claim-counts.md
  - Background:
      - mathematics.md
      - additive-mathematics.md
      - architecture.md
      - benchmarks.md
      - published-figures.md
  - reference.md
