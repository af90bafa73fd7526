- id: flavorman-check
  name: Check that the locked packages can use the GPUs
  description: Judges a lock for the machines that `args` name with --host.
  entry: flavorman check
  language: python
  files: (^|/)(uv\.lock|pylock(\.[^/]+)?\.toml)$
  require_serial: true
