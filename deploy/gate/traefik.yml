# A site behind a waiting room, for Traefik's file provider.
# Replace 000000000000 with your tenantId, `default` in the gate's URL with your room, and the
# two addresses. Start Usher with USHER_TRUSTED_PROXIES set to this proxy's address.

http:
  routers:
    # The room's page, on the site's own origin so that its cookies are the site's.
    waiting-room:
      rule: Path(`/waiting-room/000000000000`)
      service: usher
      priority: 1000
    # The site. A router without the middleware, for assets or webhooks, is not gated.
    site:
      rule: PathPrefix(`/`)
      service: site
      middlewares: [usher-gate]

  middlewares:
    usher-gate:
      forwardAuth:
        address: http://127.0.0.1:9010/waiting-room/000000000000/gate/default

  services:
    usher:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9010
    site:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
