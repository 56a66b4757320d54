groups:
- name: trel
  rules:
  - alert: TrelDown
    expr: absent(trel_leader)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of trel is being scraped. Workloads keep running, but may not be updated or repaired.
  - alert: TrelNoLeader
    expr: max by (shard) (trel_leader) == 0 or (max by (shard) (max_over_time(trel_leader[1h])) unless max by (shard) (trel_leader))
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The shard {{ $labels.shard }} has no leader, so its releases are not updated or repaired.
  - alert: TrelReleaseStalled
    expr: max by (kind, release_namespace, release, reason) (trel_not_ready{state="stalled"})
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.release_namespace }}/{{ $labels.release }} needs a person: {{ $labels.reason }}."
  - alert: TrelReleaseNotReady
    expr: max by (kind, release_namespace, release) (trel_not_ready{kind="TemplateRelease", state="reconciling", reason!~"AwaitingApproval|Queued"})
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.release_namespace }}/{{ $labels.release }} has not been Ready for 30 minutes."
  - alert: TrelSetNotReady
    expr: max by (kind, release_namespace, release) (trel_not_ready{kind="TemplateReleaseSet", state="reconciling", reason!~"AwaitingApproval|Progressing|Soaking"})
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.release_namespace }}/{{ $labels.release }} has been in trouble for 30 minutes."
  - alert: TrelDriftNotRepaired
    expr: max by (release_namespace, release) (trel_drifted_objects)
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} objects of {{ $labels.release_namespace }}/{{ $labels.release }} differ from its render."
  - alert: TrelWatchFailing
    expr: max by (shard) (trel_failing_watches) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "The shard {{ $labels.shard }} cannot watch {{ $value }} kinds, so changes to them go unseen."
  - alert: TrelApiErrors
    expr: sum by (shard) (rate(trel_api_requests_total{result=~"5..|429|none"}[5m])) / sum by (shard) (rate(trel_api_requests_total[5m])) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of the API requests of the shard {{ $labels.shard }} fail.
  - alert: TrelQueueBacklog
    expr: sum by (shard) (trel_queue_depth{queue!~"rolling|notifications"}) > 10
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Releases of the shard {{ $labels.shard }} have been queueing to render for 15 minutes.
  - alert: TrelNotificationsFailing
    expr: sum by (shard, format) (increase(trel_notifications_total{result="failed"}[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Notifications in the format {{ $labels.format }} do not arrive. Events with the reason NotifyFailed say why.
