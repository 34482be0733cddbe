site_name: sqlfeat
site_dir: build/site
theme: readthedocs
use_directory_urls: false  # so that the pages also open from the disk
strict: true
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }
hooks: [docs/hooks.py]
exclude_docs: "*.py\n__pycache__"
nav:
  - index.md
  - Guides:
      - tutorial.md
      - churn.md
      - forecast.md
      - recommendations.md
      - questions.md
      - review.md
      - production.md
  - Running a model:
      - model.md
      - deployment.md
      - serving.md
      - monitoring.md
      - audit.md
  - How it works:
      - time-and-leakage.md
      - features.md
      - auto.md
      - strategies.md
      - architecture.md
  - Reference:
      - commands.md
      - task-file.md
      - own-sql.md
      - runs.md
      - api.md
      - databases.md
      - mysql.md
      - clickhouse.md
      - spark.md
      - limits.md
      - changelog.md
  - Measurements:
      - benchmarks.md
      - papers.md
