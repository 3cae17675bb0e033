// Makes any Arduino a sensor for edgesnn: three analog pins, and buttons that give the label.
//
//     edgesnn record --stream serial:/dev/ttyACM0 --seconds 60
//     edgesnn adapt --stream serial:/dev/ttyACM0
//
// It sends the packets of docs/protocol.md, so the host notices damage and counts lost samples.
// To use your own sensor, change the constants and readSample().

#include <stdint.h>
#include <string.h>

const uint16_t CHANNELS = 3;
const float RATE_HZ = 50;
const char NAMES[] = "x\0y\0z\0" "idle\0wave\0shake";  // the channels, then the classes
const uint8_t BUTTONS[] = {2, 3, 4};                   // one a class, from the pin to ground

void readSample(int16_t *values) {
  for (uint8_t channel = 0; channel < CHANNELS; channel++) {
    values[channel] = analogRead(A0 + channel);
  }
}

int16_t readLabel() {
  for (uint8_t label = 0; label < sizeof BUTTONS; label++) {
    if (digitalRead(BUTTONS[label]) == LOW) return label;
  }
  return -1;
}

// The protocol. Arduino boards are little-endian, as it is.

const uint8_t PROTOCOL_VERSION = 1, DESCRIPTION = 0x41, READINGS = 0x42;
const uint8_t INT16_SAMPLES = 2, HAS_LABELS = 2, NAMED_CHANNELS = 8;

uint8_t message[32 + sizeof NAMES + 2 * CHANNELS];
size_t messageLength;
uint16_t sequence;

void append(const void *bytes, size_t count) {
  memcpy(message + messageLength, bytes, count);
  messageLength += count;
}

void appendByte(uint8_t value) { append(&value, 1); }

void beginMessage(uint8_t kind) {
  messageLength = 0;
  appendByte(PROTOCOL_VERSION);
  appendByte(kind);
  append(&sequence, 2);
  sequence++;
}

void sendMessage() {
  uint32_t crc = 0xFFFFFFFF;
  for (size_t at = 0; at < messageLength; at++) {
    crc ^= message[at];
    for (uint8_t step = 0; step < 8; step++) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320 : 0);
  }
  crc = ~crc;
  append(&crc, 4);

  // COBS: each stretch up to a zero goes out behind its length, without the zero.
  Serial.write((uint8_t)0);
  for (size_t start = 0; start <= messageLength;) {
    size_t count = 0;
    while (start + count < messageLength && count < 254 && message[start + count]) count++;
    Serial.write((uint8_t)(count + 1));
    Serial.write(message + start, count);
    start += count + (count < 254);
  }
  Serial.write((uint8_t)0);
}

void sendDescription() {
  beginMessage(DESCRIPTION);
  append(&CHANNELS, 2);
  appendByte(INT16_SAMPLES);
  appendByte(HAS_LABELS | NAMED_CHANNELS);
  append(&RATE_HZ, 4);
  append(NAMES, sizeof NAMES);
  sendMessage();
}

void sendReading(uint32_t number, const int16_t *values, int16_t label) {
  const uint16_t count = 1;
  beginMessage(READINGS);
  append(&number, 4);
  appendByte(0);  // no recording ends here
  appendByte(INT16_SAMPLES);
  append(&count, 2);
  append(&label, 2);
  append(values, 2 * CHANNELS);
  sendMessage();
}

const uint32_t PERIOD_US = 1e6 / RATE_HZ;
uint32_t sampleNumber, dueAt, describedAt;

void setup() {
  Serial.begin(115200);
  for (uint8_t pin : BUTTONS) pinMode(pin, INPUT_PULLUP);
  sendDescription();
  dueAt = describedAt = micros();
}

void loop() {
  if ((int32_t)(micros() - dueAt) < 0) return;
  // A sample that is more than a period late is left out, and the host sees a gap.
  if (micros() - dueAt < PERIOD_US) {
    int16_t values[CHANNELS];
    readSample(values);
    sendReading(sampleNumber, values, readLabel());
  }
  sampleNumber++;
  dueAt += PERIOD_US;
  if (micros() - describedAt >= 1000000) {
    sendDescription();
    describedAt = micros();
  }
}
