resource "aws_cloudwatch_log_group" "cdn" {
  name              = "/cdn/access"
  retention_in_days = 14
}
