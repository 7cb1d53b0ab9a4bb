variable "project_config" {
  description = "The layout of the tree, such as config/{{facts.environment}}/{{facts.region}}."
  type        = string
}

variable "config_path" {
  description = "The most specific directory, relative to the root module."
  type        = string
}

variable "config_globs" {
  description = "The names of the files to merge at each level, in order."
  type        = list(string)
  default     = ["config.yaml", "*.config.yaml"]
}

variable "allow_secrets" {
  description = "Whether vault, awsparam and awssecret may read secrets. They are then stored in the plan and the state."
  type        = bool
  default     = false
}
