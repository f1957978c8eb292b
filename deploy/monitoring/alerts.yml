# Every server reports the same figures about the store, so those rules take the max.
# Rules about a queue see only the 1,000 deepest.
groups:
  - name: usher
    rules:
      - alert: UsherDown
        expr: up{job="usher"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: UsherStoreUnreachable
        expr: usher_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its store. Its log says why."

      - alert: UsherStoreNotWritable
        # The cause may change during one outage, so the wait is in the range rather than in `for`.
        expr: usher_store_outage == 1 and ignoring (cause) max_over_time(usher_store_writable[1m]) == 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses sends, because of {{ $labels.cause }}."

      - alert: UsherStoreNearlyFull
        expr: max(usher_store_memory_used_bytes) / max(usher_store_memory_cap_bytes > 0) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The store is over 80% full. When it is full, sends are refused.

      - alert: UsherTenantNearLimit
        expr: max by (tenant, name, resource) (usher_tenant_usage / (usher_tenant_limit > 0)) >= 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has used over 80% of its limit on {{ $labels.resource }}."

      - alert: UsherSpillFailing
        expr: usher_spill_writable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot spill, so backlogs are filling memory. Its log says why."

      - alert: UsherSpillNearlyFull
        expr: max(usher_spill_used_bytes) / max(usher_spill_cap_bytes > 0) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Backlogs take over 80% of USHER_SPILL_MB.

      - alert: UsherSpillUnreadable
        expr: increase(usher_spill_unreadable_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A spill object is missing or damaged, and holds up its queue. The log of {{ $labels.instance }} names it."

      - alert: UsherServerErrors
        expr: sum(rate(usher_http_requests_total{status=~"5.."}[5m])) / sum(rate(usher_http_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of requests fail with a 5xx.

      - alert: UsherReaperBehind
        expr: max(usher_reaper_lag_seconds) > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Dead-letter moves, retention and room admissions are over 30 seconds late.

      - alert: UsherQueueStuck
        expr: max by (tenant, queue) (usher_queue_oldest_age_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message in {{ $labels.queue }} of {{ $labels.tenant }} has waited over 15 minutes."

      - alert: UsherDeadLetters
        expr: max by (tenant, queue) (increase(usher_queue_dead_lettered_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages in {{ $labels.queue }} of {{ $labels.tenant }} are using up their deliveries."

      - alert: UsherDamagedMessages
        expr: max by (tenant, queue) (increase(usher_queue_damaged_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Messages in {{ $labels.queue }} of {{ $labels.tenant }} were damaged in the store. Check its disks and memory."

      - alert: UsherOutboxStuck
        expr: max by (tenant, queue) (usher_queue_outbox_wait_seconds) > 60
        labels: { severity: warning }
        annotations:
          summary: "Messages from {{ $labels.queue }} of {{ $labels.tenant }} cannot reach their target. Its outbox names it."

      - alert: UsherTopicStuck
        expr: max by (tenant, topic) (usher_topic_oldest_age_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A subscription to {{ $labels.topic }} of {{ $labels.tenant }} is over 15 minutes behind."

      - alert: UsherTopicLosingMessages
        expr: >-
          max by (tenant, topic) (increase(usher_topic_expired_total[15m]) + increase(usher_topic_damaged_total[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Messages in {{ $labels.topic }} of {{ $labels.tenant }} expired, or were damaged, before they were delivered."

      - alert: UsherMessagesExpiring
        expr: max by (tenant, queue) (increase(usher_queue_expired_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Retention is removing messages from {{ $labels.queue }} of {{ $labels.tenant }}."
