site_name: bridge
theme: readthedocs
use_directory_urls: false
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            show_source: false
            show_root_toc_entry: false
            heading_level: 3
nav:
  - index.md
  - terms.md
  - Problems: [mdps.md, criteria.md, lq.md, mpc.md, grids.md, paths.md, budgets.md, pomdps.md]
  - Checking: [crosscheck.md, audit.md, simulation.md, learning.md, bounds.md]
  - Using it: [methods.md, files.md, command.md, scale.md, speed.md]
  - reference.md
  - architecture.md
