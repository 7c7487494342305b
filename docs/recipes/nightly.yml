# Copy to .github/workflows/. The history lives on a branch of its own, and the site on GitHub
# Pages: in the repository's settings, set the source of Pages to "GitHub Actions".
name: numerics

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: write
  pages: write
  id-token: write

concurrency: numerics-nightly

jobs:
  nightly:
    # Hosted runners vary in their CPU, and each CPU model gets its own series. A self-hosted runner
    # gives one continuous series, and can have a GPU.
    runs-on: ubuntu-latest
    environment: github-pages
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        # This is for a checkout of numerics. Elsewhere, install it beside your own project.
        run: |
          pip install ".[lavapipe]"
          numerics doctor --install-lavapipe --install-disassembler

      - name: Fetch the history
        run: |
          if git ls-remote --exit-code origin refs/heads/numerics-history; then
            git fetch --depth 1 origin numerics-history
            git worktree add -B numerics-history history FETCH_HEAD
          else
            git worktree add --orphan -b numerics-history history
          fi

      - name: Run
        id: night
        # Add `--iree latest-nightly` to follow IREE's own nightly builds.
        # Exit status 1 means a new problem. The run must still be stored and published.
        run: |
          status=0
          numerics nightly --history history --site site --suite smoke --require executed \
            --bisect >> "$GITHUB_STEP_SUMMARY" || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          test "$status" -le 1

      - name: Store the run
        working-directory: history
        run: |
          git add .
          git -c user.name=numerics -c user.email=numerics@example.invalid commit -m "Add a night"
          git push origin numerics-history

      - uses: actions/upload-pages-artifact@v3
        with:
          path: site
      - uses: actions/deploy-pages@v4

      - name: Fail on new problems
        run: exit ${{ steps.night.outputs.status }}
