files: {train: many.csv, dev: few.csv}
texts: [text]
label: label
labels: [fruit, animal]
max_length: 16
prompt: {template: '{text} is {mask}', words: [fig, cat]}
