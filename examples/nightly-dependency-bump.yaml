# Every weekday night, one task for each repo. A repo whose last pull request is still open is skipped,
# and one with nothing to update completes quietly.
tasks:
  - name: nightly-dependency-bump
    title: Update dependencies ({{date}})
    repoUrls:
      - your-org/api
      - your-org/web
    allowNoChange: true
    budgetUsd: 3
    paramsSchema:
      properties:
        level: {enum: [patch, minor], default: minor}
        date: {type: string, default: by hand}
    prompt: |
      Update this repo's dependencies to their newest {{level}} releases, with its own package manager.
      Run the tests. If an update breaks them and the fix is not small and obvious, leave that one out.
      List in the pull request what you updated, and what you left out and why.
      If everything is up to date, change nothing.
    triggers:
      - type: schedule
        config:
          cronExpression: "30 2 * * mon-fri"
          timezone: Europe/Berlin
