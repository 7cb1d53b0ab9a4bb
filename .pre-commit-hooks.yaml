- id: terrace-generate
  name: terrace generate
  description: Regenerate code, and fail if that changed a file.
  entry: terrace generate --detailed-exit-code
  language: system
  pass_filenames: false
  always_run: true

- id: terrace-generate-staged
  name: terrace generate --staged
  description: Fail if the generated code in the commit is stale. Writes nothing.
  entry: terrace generate --staged
  language: system
  pass_filenames: false
  always_run: true

- id: terrace-fmt
  name: terrace fmt
  description: Format configuration files, and fail if that changed one.
  entry: terrace fmt --detailed-exit-code
  language: system
  pass_filenames: false
  files: (\.tm|\.tm\.hcl|\.tmgen|^terrace\.hcl)$

- id: terrace-check
  name: terrace check
  description: Find moved or shared state, missing modules and other mistakes before any plan.
  entry: terrace check
  language: system
  pass_filenames: false
  always_run: true
