# The quickstart's sample is made up. Each sentence joins an opening, a middle and an ending of one topic,
# and sometimes an aside that any topic may have.
asides: [today, again, this week, as usual, at last, yesterday, for once, on Sunday]
topics:
  cooking:
    openings: [The chef, My aunt, The baker, Our cook, The waiter, A young apprentice, The kitchen staff]
    middles:
      - roasted the onions
      - stirred the soup
      - baked fresh bread
      - chopped some garlic
      - fried two eggs
      - seasoned the fish
      - whisked the sauce
    endings: [in a hot pan, with butter and salt, for dinner, in the oven, with olive oil, over a low flame]
  sport:
    openings: [The striker, Our captain, The goalkeeper, A young player, The home team, The coach, The champion]
    middles:
      - scored two goals
      - won the match
      - lost the final
      - missed a penalty
      - broke the record
      - passed the ball
      - lifted the trophy
    endings: [in extra time, at the stadium, before half time, in the league, for the fans, after a long season]
  weather:
    openings: [Heavy rain, A cold wind, Thick fog, The storm, Fresh snow, A heat wave, Thunder and hail]
    middles:
      - swept the coast
      - covered the hills
      - flooded the valley
      - reached the north
      - moved across the sky
      - chilled the islands
      - hit the mountains
    endings: [during the night, under dark clouds, as forecast, before sunrise, with strong gusts, all winter]
try:
  - The baker fried some garlic with butter.
  - Our team won the trophy at the stadium.
  - Snow and wind swept the hills.
