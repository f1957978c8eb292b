# The credentials come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "usher_url" {
  default = "http://127.0.0.1:9010"
}

variable "visibility_timeout_seconds" {
  default = 60
}

variable "regions" {
  type    = list(string)
  default = ["eu"]
}

provider "aws" {
  region = "us-east-1"

  # Usher has no IAM. It is listed so that no call with these credentials can go to AWS.
  endpoints {
    sqs = var.usher_url
    sns = var.usher_url
    sts = var.usher_url
    iam = var.usher_url
  }
}

resource "aws_sqs_queue" "failures" {
  name                      = "order-failures"
  message_retention_seconds = 1209600
}

resource "aws_sqs_queue" "orders" {
  name                       = "orders"
  visibility_timeout_seconds = var.visibility_timeout_seconds
  sqs_managed_sse_enabled    = true
  redrive_policy             = jsonencode({ deadLetterTargetArn = aws_sqs_queue.failures.arn, maxReceiveCount = 5 })
  redrive_allow_policy       = jsonencode({ redrivePermission = "denyAll", sourceQueueArns = null })
  tags                       = { team = "checkout" }
}

resource "aws_sqs_queue" "payments" {
  name                        = "payments.fifo"
  fifo_queue                  = true
  content_based_deduplication = true
  kms_master_key_id           = "alias/aws/sqs"

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = ["sqs:SendMessage", "sqs:ReceiveMessage"]
      Resource  = "*"
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

resource "aws_sns_topic" "events" {
  name = "order-events"
}

resource "aws_sns_topic_subscription" "orders" {
  topic_arn            = aws_sns_topic.events.arn
  protocol             = "sqs"
  endpoint             = aws_sqs_queue.orders.arn
  raw_message_delivery = true
  filter_policy        = jsonencode({ region = var.regions })
}
