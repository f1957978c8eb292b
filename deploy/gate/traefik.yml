# A site behind a waiting room, for Traefik's file provider.
# Replace 000000000000 with your tenantId, `default` in the gate's URL with your room, and the
# three addresses. Start Usher with USHER_TRUSTED_PROXIES set to this proxy's address.
# Traefik serves no files, so the third address is any server that has usher-unavailable.html at its root.
# Every waiting browser asks for that during an outage. Start Traefik with:
#   --entryPoints.usher-gate.address=127.0.0.1:9011
#   --entryPoints.usher-gate.forwardedHeaders.trustedIPs=127.0.0.1

http:
  routers:
    # The room's page, on the site's own origin so that its cookies are the site's.
    waiting-room:
      rule: Path(`/waiting-room/000000000000`)
      service: usher
      middlewares: [usher-uncached, usher-down]
      priority: 1000
    # The site. A router without the middleware, for assets or webhooks, is not gated.
    site:
      rule: PathPrefix(`/`)
      service: site
      middlewares: [usher-gate]
    # The check is not told of a body, and a true preflight has none.
    preflight:
      rule: Method(`OPTIONS`) && HeaderRegexp(`Access-Control-Request-Method`, `.`)
      service: site
      middlewares: [usher-no-body, usher-gate]
    # The check has a router of its own, so that its failures get the page and the site's own do not.
    usher-gate:
      entryPoints: [usher-gate]
      rule: PathPrefix(`/waiting-room/000000000000/gate/`)
      service: usher
      middlewares: [usher-uncached, usher-refused]
      priority: 1000

  middlewares:
    usher-gate:
      forwardAuth:
        address: http://127.0.0.1:9011/waiting-room/000000000000/gate/default
        preserveLocationHeader: true
    usher-no-body:
      buffering:
        maxRequestBodyBytes: 1
    usher-down:
      errors:
        status: ["502", "504"]
        statusRewrites: { "502-504": 503 }
        service: usher-outage-page
        query: /usher-unavailable.html
    usher-refused:
      errors:
        status: ["404", "500-599"]
        statusRewrites: { "404-599": 503 }
        service: usher-outage-page
        query: /usher-unavailable.html
    usher-uncached:
      headers:
        customRequestHeaders: { If-Modified-Since: "", If-None-Match: "", Range: "" }
        customResponseHeaders: { Cache-Control: no-store }

  serversTransports:
    usher:
      forwardingTimeouts: { dialTimeout: 2s, responseHeaderTimeout: 5s }

  services:
    usher:
      loadBalancer:
        serversTransport: usher
        servers:
          - url: http://127.0.0.1:9010
    site:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    usher-outage-page:
      loadBalancer:
        passHostHeader: false
        servers:
          - url: http://127.0.0.1:3001
