resource "github_repository" "infrastructure" {
  name       = "infrastructure"
  visibility = "private"
}
