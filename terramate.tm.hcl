# This repository is also an example monorepo: see `stacks/` and `modules/`.
terramate {
  config {
    git {
      default_branch = "main"
    }
  }
}
