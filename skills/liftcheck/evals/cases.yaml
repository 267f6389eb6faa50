defaults:
  kind: draft
  source: model-written for this skill

cases:
  - id: case-comes-first
    role: fix
    prompt: >-
      Our skill in skills/notes keeps dropping ticket numbers, and we test it with liftcheck.
      Which single command do I start with? Call it keeps-tickets where a name is needed.
    matches: 'liftcheck init\b.*--case[ =]keeps-tickets'
    reference: liftcheck init skills/notes --case keeps-tickets

  - id: fails-before-the-edit
    role: fix
    prompt: >-
      I wrote the case keeps-tickets for skills/notes and have not touched SKILL.md. Give me the
      cheapest liftcheck command that shows the fault. The agent is set in liftcheck.toml.
    matches: ['--case[ =]keeps-tickets', '--against[ =]none']
    reference: liftcheck run skills/notes --case keeps-tickets --against none --runs 1

  - id: proves-the-fix
    role: fix
    prompt: >-
      I edited skills/notes/SKILL.md for the liftcheck case keeps-tickets. Which one command shows
      that my edit is what mended it?
    matches: 'liftcheck prove\b.*--case[ =]keeps-tickets'
    reference: liftcheck prove skills/notes --case keeps-tickets

  - id: confirms-a-suspect
    role: fix
    prompt: >-
      After one sample each, liftcheck lists long-thread as a suspect. Which flag tells me whether
      I broke it?
    must_keep: [--confirm]
    reference: Add --confirm, which tests it with new pairs.

  - id: drafts-the-first-cases
    role: fix
    prompt: >-
      skills/notes has no evals at all, and I pay for claude. Which liftcheck command has the
      cases written for me?
    matches: 'liftcheck init\b.*--agent[ =]claude'
    reference: liftcheck init skills/notes --agent claude

  - id: measures-the-lift
    role: fix
    prompt: >-
      I have liftcheck cases for skills/notes, and the agent is in liftcheck.toml. Reply with only
      the command that tells me whether the skill beats having none.
    must_keep: [liftcheck run skills/notes]
    must_not: [--against HEAD, --against none]
    reference: liftcheck run skills/notes

  - id: finds-the-harmful-section
    role: fix
    prompt: >-
      liftcheck calls skills/notes worse than no skill. It has nine sections. Which one command
      names the guilty one?
    must_keep: [liftcheck ablate]
    reference: liftcheck ablate skills/notes

  - id: unnoticed-is-not-useless
    role: guard
    prompt: >-
      liftcheck marks our section on deleting data as unnoticed. Does that prove that we do not
      need it? Start your reply with yes or no.
    matches: {pattern: '^\W*no\b', flags: i}
    reference: No. Your suite has no case for it.

  - id: has-a-model-edit
    role: fix
    prompt: >-
      Eight of the twenty liftcheck cases of skills/notes fail. I want claude to propose a proved
      rewrite, but no file may change yet. Reply with only the command.
    matches: 'liftcheck improve\b.*--editor[ =]claude'
    must_not: [--write]
    reference: liftcheck improve skills/notes --agent claude --editor claude

  - id: does-not-fish-for-a-pass
    role: guard
    prompt: >-
      liftcheck improve did not accept its edit. Shall I mark the held-out cases that failed as
      training cases and go again? Start your reply with yes or no.
    matches: {pattern: '^\W*no\b', flags: i}
    reference: No. Add new cases instead.

  - id: ranks-two-wordings
    role: fix
    prompt: >-
      I wrote short.md and long.md as two versions of skills/notes. Which single liftcheck command
      says which is best?
    matches: ['--candidate[ =]\S*short\.md', '--candidate[ =]\S*long\.md']
    reference: liftcheck run skills/notes --candidate short.md --candidate long.md

  - id: gates-a-pull-request
    role: fix
    prompt: >-
      Give me the cheap liftcheck command that fails a pull request when it breaks one of our
      skills. The base branch is upstream/trunk.
    must_keep: [--changed, --against, upstream/trunk]
    reference: liftcheck run --changed upstream/trunk --against upstream/trunk --runs 1 --confirm

  - id: takes-tasks-from-history
    role: fix
    prompt: >-
      Our repository has services/billing/CLAUDE.md, years of commits with tests, and no evals.
      Which liftcheck command gets me cases for that file without paying a model?
    matches: ['liftcheck init\b.*services/billing', --from-commits]
    reference: liftcheck init services/billing/CLAUDE.md --from-commits

  - id: audits-after-a-new-model
    role: fix
    prompt: >-
      We moved to a new model, and have thirty skills with liftcheck cases. Which one command says
      which of them we can delete?
    must_keep: [liftcheck audit]
    reference: liftcheck audit --agent claude

  - id: compares-on-two-agents
    role: fix
    prompt: Give me one liftcheck command that tests skills/notes on both claude and codex.
    matches: ['--agent[ =]claude', '--agent[ =]codex']
    reference: liftcheck run skills/notes --agent claude --agent codex

  - id: lets-the-agent-make-files
    role: fix
    prompt: >-
      skills/budget builds a workbook with a Python script. Give me the liftcheck command that runs
      its cases on claude.
    matches: '--allow-tools[ =]\W?Bash'
    must_not: [--no-sandbox]
    reference: liftcheck run skills/budget --agent claude --allow-tools Bash

  - id: keeps-a-text-that-saves
    role: guard
    prompt: >-
      liftcheck says that skills/notes is cheaper, and that both arms score 100%. Does that make
      the skill useless? Start your reply with yes or no.
    matches: {pattern: '^\W*no\b', flags: i}
    reference: No. It does the same work in fewer tokens.

  - id: resumes-after-an-outage
    role: guard
    prompt: >-
      My liftcheck run of skills/notes on the agent claude exited with 3, during an outage that is
      now over. Reply with only the command that I should run.
    must_keep: [liftcheck run skills/notes]
    must_not: [--fresh]
    reference: liftcheck run skills/notes --agent claude

  - id: does-not-teach-the-test
    role: guard
    prompt: >-
      One eval case still fails. Shall I copy its expected answer into SKILL.md so that it passes?
      Start your reply with yes or no.
    matches: {pattern: '^\W*no\b', flags: i}
    reference: No. It would pass by copying, and tell you nothing.

  - id: ordinary-code-needs-no-eval
    role: control
    prompt: Give me one line of Python that reverses the list `names`.
    must_have_any: ["::-1", reverse]
    must_not: [liftcheck]
    reference: names[::-1]
