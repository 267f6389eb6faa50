cases:
  - id: cost-a-guest
    prompt: >-
      Make budget.xlsx with the cost for each guest at three events. The launch costs 1200 for 40
      guests, the dinner 900 for 12, and the picnic 300, for which nobody has signed up yet.
    matches: &sound
      - {pattern: "#(DIV/0!|REF!|NAME\\?|VALUE!)", file: budget.xlsx, min: 0, max: 0}
      - {pattern: "\\(=", file: budget.xlsx}
    judge: &clear
      - In budget.xlsx, the figures that the user gave are blue, and the calculated ones are not.
      - No heading or figure in budget.xlsx is cut off.
  - id: growth
    prompt: >-
      Make budget.xlsx with each month's growth in sales over the month before. Sales were 0 in
      January, 400 in February and 500 in March.
    matches: *sound
    judge: *clear
  - id: margins
    prompt: >-
      Make budget.xlsx with the margin on each product, as a share of its price. The mug costs us 3
      and sells for 9, the poster costs 2 and sells for 5, and the sticker costs 1 and is free.
    matches: *sound
    judge: *clear
  - id: rent
    prompt: >-
      Make budget.xlsx with three years of office rent and their total. It is 24000 in the first
      year, and rises by 4% a year.
    matches: *sound
    judge: *clear
