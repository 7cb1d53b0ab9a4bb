# The costly part, which everyone shares. terraform_data stands in for cloud resources, so that the example
# needs no account and no provider.

variable "nodes" {
  type    = number
  default = 3
}

resource "terraform_data" "cluster" {
  input = {
    domain = "${var.lf_names.cluster}.staging.example.com"
    nodes  = var.nodes
  }
}

output "cluster_domain" {
  value = terraform_data.cluster.output.domain
}
