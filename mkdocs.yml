site_name: flavorman
site_description: Makes packages and native engines use the GPU.
strict: true  # A broken link or anchor fails the build.
site_dir: build/site
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - The first ten minutes: getting-started.md
  - Tasks:
      - Fix a package that does not use the GPU: tasks/fix-a-package.md
      - Check a lock before you install it: tasks/check-a-lock.md
      - Load an engine from a framework: tasks/load-an-engine.md
      - Prepare an offline cluster or an image: tasks/offline-cluster.md
      - Pin or update engines: tasks/pin-and-update.md
      - Use your own build of an engine: tasks/custom-build.md
      - Publish an engine: tasks/publish-an-engine.md
  - Reference:
      - Commands and variables: reference/commands.md
      - Python API: reference/python.md
      - Errors and warnings: reference/codes.md
      - File formats: reference/formats.md
      - Engines: reference/engines.md
      - What has been tested: reference/tested.md
  - How it works:
      - Verdicts and fixes: how/verdicts.md
      - Installs: how/installs.md
      - Choosing a build: how/choosing-a-build.md
      - Which GPUs are used: how/gpus.md
      - The cache: how/cache.md
      - Performance: how/performance.md
  - Development: development.md
