variable "cluster_id" {
  type = string
}

variable "name" {
  type = string
}

resource "terraform_data" "namespace" {
  input            = var.name
  triggers_replace = var.cluster_id
}

output "name" {
  value = terraform_data.namespace.output
}
