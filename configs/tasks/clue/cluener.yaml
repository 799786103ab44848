description: the entities of ten types in a sentence of Chinese news
folder: cluener
files: {train: train.json, dev: dev.json, test: test.json}
tagging: true
labels: [address, book, company, game, government, movie, name, organization, position, scene]
