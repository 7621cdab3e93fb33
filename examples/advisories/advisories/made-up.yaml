- id: EX-1
  package: example-images
  versions: ["2.0", "2.1"]
  details: A crafted picture overflows a buffer, which lets its sender run any code on the server.
- id: EX-2
  package: example-zip
  versions: ["1.9", "1.10"]
  details: An attacker can crash the server with a nested archive that uses up all memory, which is a denial of service.
- id: EX-3
  package: example-forms
  versions: ["4.0"]
  details: A file name with ../ in it lets a visitor read any file on the server.
- id: EX-4
  package: example-charts
  versions: ["0.3"]
  details: A very long label makes drawing hang for ever.
