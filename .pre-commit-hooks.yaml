- id: liftcheck
  name: liftcheck check
  description: Finds mistakes in eval suites. Calls no model and runs no code of the suite.
  entry: liftcheck check
  language: python
  # A suite can break through a file that it only names, such as a deleted fixture.
  pass_filenames: false
  always_run: true
