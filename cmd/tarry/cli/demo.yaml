vendors:
  demo:
    type: rest
    url: ${URL}
    headers: {Authorization: "Bearer ${TOKEN}"}
    scan:
      every: ${EVERY}
      timeout: 10m
      stall_after: 20s
      create: {post: /scans, json: {target: "{target}", name: "{key}"}, id: id}
      find:   {get: /scans, query: {name: "{key}"}, id: scans.0.id}
      poll:   &poll {get: "/scans/{id}", status: status, done: [done], failed: [failed], progress: progress}
      cancel: {delete: "/scans/{id}"}
    result:
      get: "/scans/{scan_id}/result"
      items: findings
    report:
      every: ${EVERY}
      timeout: ${REPORT_TIMEOUT}
      create:   {post: /reports, json: {scan_id: "{scan_id}", name: "{key}"}, id: id}
      find:     {get: /reports, query: {name: "{key}"}, id: reports.0.id}
      poll:     {<<: *poll, get: "/reports/{id}"}
      download: {get: "/reports/{id}/download"}
      cancel:   {delete: "/reports/{id}"}

  # The same scanner as if it could not be searched, so a lost create needs a person.
  legacy:
    type: rest
    url: ${URL}
    headers: {Authorization: "Bearer ${TOKEN}"}
    max_tasks: 3
    scan:
      every: ${EVERY}
      create: {post: /scans, json: {target: "{target}"}, id: id}
      poll:   *poll
      cancel: {delete: "/scans/{id}"}
    result:
      get: "/scans/{scan_id}/result"
      items: findings
