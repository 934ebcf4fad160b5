# A made-up appliance with the usual awkward habits: a login, form bodies,
# errors inside a 200, numbered pages and numbers for severities.
vendors:
  appliance:
    type: rest
    url: https://appliance.example.com/api
    username: tarry
    password: "${APPLIANCE_PASSWORD}"
    allow_targets: [192.0.2.0/24, "*.example.com"]
    max_tasks: 4
    max_rate: 5/s
    login:
      post: /login
      form: {user: "{username}", pass: "{password}"}
      token: data.token
      expires_in: data.ttl
      send: {headers: {X-Token: "{token}"}}
    errors: {code: ret, message: msg, ok: [0], invalid: [1], expired: [2], gone: [4], throttled: [9]}
    scan:
      every: 30s
      create: {post: /task/create, form: {targets: "{target}", name: "{key}"}, id: data.task}
      find: {get: /task/list, query: {name: "{key}"}, id: data.0.task}
      poll:
        get: "/task/status/{id}"
        status: data.state
        progress: data.percent
        done: [4]
        failed: [8]
        require: data.alive
      cancel: {post: "/task/stop/{id}"}
    result:
      get: "/task/result/{scan_id}"
      items: data.vulns
      total: data.total
      pages: {by: number, param: page}
      fields: {title: name, rule: plugin, host: ip, severity: level, cves: refs.*.id}
      severities: {1: low, 2: medium, 3: high}
    report:
      download: {get: "/task/report/{scan_id}"}
