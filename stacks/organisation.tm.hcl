globals {
  terraform_version = ">= 1.10"
}

globals "tags" {
  Environment = global.environment
  ManagedBy   = "terraform"
  Stack       = terramate.stack.name
}
