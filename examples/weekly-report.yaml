# Every Monday morning, a report on the week's errors. The agent reads Sentry through its MCP server, and the
# gateway adds the token on the way, so it never enters the sandbox. First: optio secret set SENTRY_TOKEN
tasks:
  - name: weekly-report
    repeatable: true # it only reads, so a failed run may be tried again
    budgetUsd: 2
    mcpServers:
      sentry:
        url: https://sentry-mcp.your-org.example/mcp
        headers:
          Authorization: Bearer ${SENTRY_TOKEN}
    paramsSchema:
      properties:
        days: {type: integer, minimum: 1, maximum: 90, default: 7}
    prompt: |
      Write a report on the errors of the last {{days}} days{{#if date}}, up to {{date}}{{/if}}.
      Give the five issues that reached the most users, whether each is new, growing or fading, and the release
      that it first appeared in. End with the one that you would fix first. Keep it under 300 words.
    triggers:
      - type: schedule
        config:
          cronExpression: "0 8 * * mon"
          timezone: America/New_York
