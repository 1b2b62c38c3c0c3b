# A GitHub Actions workflow. It needs no cluster and no credentials for one.
name: Countersign plan
on:
  pull_request:
    paths: ["shop/**"]
permissions:
  contents: read
  pull-requests: write
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # The plan looks in the history for what a reverted commit has revoked.
          fetch-depth: 0
      - name: Install Countersign
        env:
          REPOSITORY: ${{ vars.COUNTERSIGN_REPOSITORY }}
          REVISION: ${{ vars.COUNTERSIGN_REVISION }}
        run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" countersign
      - name: Post the plan
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.number }}
        # The comment is posted either way, and then unapproved drift fails the check.
        run: |
          verdict=0
          countersign plan --dir shop -o markdown >plan.md || verdict=$?
          if [ -s plan.md ]; then
            gh pr comment "$PULL_REQUEST" --body-file plan.md --edit-last --create-if-none
          fi
          exit "$verdict"
